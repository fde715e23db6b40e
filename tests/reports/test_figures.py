from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from zernike_gpu.classify import run_stats
from zernike_gpu.reports import curves, effects, forests, scores
from zernike_gpu.reports.figures import draw
from zernike_gpu.reports.page import house_style, svg
from zernike_gpu.reports.study import build
from zernike_gpu.reports.view import StudyView

from .reading import cohort, csv, numbers, texts

HEADLINE = "feature_set == 'shape+raw_volume' and model == 'ridge'"


@pytest.fixture(scope="module")
def figures(classified):
    return draw(StudyView(classified))


def saved_texts(folder, name):
    return texts((folder / f"figures/{name}.svg").read_bytes())


def forest(panel, metric):
    """By each row's name: the estimate and the ends of its interval."""
    names = [label.get_text() for label in panel.get_yticklabels()]
    (dots,) = [line for line in panel.lines if line.get_label() == metric]
    ends = {
        segment[0, 1]: segment[:, 0].tolist()
        for lines in panel.collections
        for segment in lines.get_segments()
    }
    return {names[round(y)]: [x, *ends[y]] for x, y in dots.get_xydata()}


def check_layout(figure):
    """No text leaves the figure or lies on another, and the figure fits a journal's page."""
    drawn = {}
    with house_style(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Text, "draw", lambda text, on: drawn.update({text: text.get_window_extent(on)})
        )
        FigureCanvasAgg(figure).draw()
    boxes = [(text, box) for text, box in drawn.items() if text.get_text() and text.get_visible()]
    assert len(boxes) > 5
    assert figure.get_figwidth() <= 7.2 + 1e-9
    for text, box in boxes:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.get_points()), text
    for (text, box), (other, theirs) in combinations(boxes, 2):
        assert not box.padded(-0.5).overlaps(theirs.padded(-0.5)), (text, other)


def test_the_forests_show_the_csvs_estimates(classified, figures):
    stored = csv(classified.report.parent, "results").set_index(["metric", "protocol"])
    stored = stored.sort_index()
    interval = ["estimate", "low", "high"]
    for metric in ("matched_auc", "auc"):
        drawn, own = forest(figures["estimates"].axes[0], metric), stored.loc[metric, "nested"]
        assert len(drawn) == len(own) == 7
        for name, which in [
            ("Shape + volume, ridge", HEADLINE),
            ("Volume, DQDA", "feature_set == 'raw_volume' and model == 'dqda'"),
            ("Confounds alone", "feature_set == 'confounds'"),
        ]:
            assert drawn[name] == pytest.approx(own.query(which)[interval].iloc[0].tolist())

    drawn = forest(figures["holdout"].axes[0], "matched_auc")
    own = stored.query(HEADLINE).loc["matched_auc"]
    assert list(drawn) == ["clinic 0", "clinic 1", "clinic 2", "Pooled"]
    for name, values in drawn.items():
        protocol = "holdout" if name == "Pooled" else f"holdout:{name}"
        assert values == pytest.approx(own.loc[protocol, interval].tolist())


def test_each_roc_curve_has_the_area_that_its_legend_gives(classified, figures):
    folder = classified.report.parent
    legend = dict(text.split(": AUC ") for text in saved_texts(folder, "roc") if ": AUC" in text)
    curves = {line.get_label(): line.get_xydata().T for line in figures["roc"].axes[0].lines[1:]}
    assert curves.keys() == legend.keys()
    assert len(legend) == 5
    for name, (x, y) in curves.items():
        assert np.trapezoid(y, x) == pytest.approx(float(legend[name]), abs=0.0051)
    stored = csv(folder, "results").query(f"{HEADLINE} and protocol == 'nested'")
    assert legend["Shape + volume, ridge"] == f"{stored.set_index('metric').estimate.auc:.2f}"


def test_the_matrix_and_the_dots_are_the_held_out_peoples(classified, figures):
    folder, which = classified.report.parent, f"{HEADLINE} and protocol == 'nested'"
    stored = csv(folder, "results").query(which).set_index("metric").estimate
    dots, matrix = figures["scores"].axes
    assert [label.get_text() for label in matrix.get_yticklabels()] == ["CTR", "AD"]
    cells = {text.get_position(): numbers(text.get_text()) for text in matrix.texts}
    for (called, group), share in {
        (0, 0): stored.specificity,
        (1, 0): 1 - stored.specificity,
        (0, 1): 1 - stored.sensitivity,
        (1, 1): stored.sensitivity,
    }.items():
        assert cells[called, group][0] == pytest.approx(100 * share, abs=0.501)
        assert cells[called, group][1] == pytest.approx(18 * share, abs=0.051)

    people = csv(folder, "scores").query(which)
    for group, line in enumerate(dots.lines[::2]):
        assert set(line.get_xdata().round()) == {group}
        assert line.get_ydata() == pytest.approx(sorted(people.score[people.is_positive == group]))
    assert {"A", "B", "Score"} <= set(saved_texts(folder, "scores"))


def test_the_effect_map_and_the_selection_are_the_tables(classified, figures):
    cells = figures["effect_map"].axes[0].collections[0]
    largest = cells.get_paths()[cells.get_array().argmax()]
    assert largest.vertices[:4].mean(0).tolist() == [1, 3]  # l across, n up
    assert cells.get_array().max() == classified.tables["effects"].effect_size.max()
    assert cells.norm(0) == 0.5

    panel = figures["selection"].axes[0]
    names = [label.get_text() for label in panel.get_yticklabels()]
    first = names.index("Shape, DQDA") + 1
    bars = {int(y): x for _, (x, y) in panel.collections[1].get_segments()}
    stored = classified.tables["selected"].query("protocol == 'nested' and feature_set == 'shape'")
    assert names[first] == "Left hippocampus, component 1"
    assert bars[first] == stored.frequency.max()


def test_predictions_are_drawn_against_the_truth(regressed):
    with house_style():
        (panel,) = scores.predictions(StudyView(regressed)).axes
    stored = csv(regressed.report.parent, "scores").query("feature_set == 'raw_volume'")
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("True memory", "Predicted memory")
    points = stored.sort_values("score")[["observed", "score"]].to_numpy()
    assert panel.lines[1].get_xydata() == pytest.approx(points)


def test_the_calibration_curve_is_the_csvs(classified, validated):
    stored = csv(validated, "calibration")
    view = StudyView(replace(classified, tables={"calibration": stored}))
    with house_style():
        (panel,) = curves.calibration(view).axes
    assert panel.lines[1].get_xydata() == pytest.approx(stored[["probability", "observed"]].values)
    ends = [segment[:, 1] for segment in panel.collections[0].get_segments()]
    assert np.array(ends) == pytest.approx(stored[["low", "high"]].values)
    assert "Share in AD" in saved_texts(validated, "calibration")


def test_the_volcanos_labels_lead_to_the_adjusted_tests(tested):
    with house_style():
        (panel,) = effects.volcano(StudyView(tested)).axes
    stored = csv(tested.report.parent, "feature_tests").sort_values("adjusted_p")
    points = np.column_stack([stored.adjusted_effect_size, -np.log10(stored.adjusted_p)])
    leaders = np.array(panel.collections[0].get_segments())
    assert leaders[:, 0] == pytest.approx(points)
    assert leaders[:, -1, 1].tolist() == [text.get_position()[1] for text in panel.texts]
    assert panel.texts[0].get_text() == "Left hippocampus, descriptor (3, 1)"
    assert len(panel.lines[2].get_xdata()) == (stored.adjusted_q < 0.05).sum() > 0


@pytest.mark.parametrize("groups", ["AB", "ABCDEF"])
def test_the_volcanos_labels_stay_apart_when_their_points_coincide(groups):
    frame = cohort(list(groups), size=10).drop(columns="age")
    same = frame.left_hippocampus_zernike_3_1
    frame = frame.assign(**{f"right_hippocampus_zernike_{n}_{n}": same for n in range(12)})
    with house_style():
        figure = effects.volcano(StudyView(run_stats(frame, "group")))
    assert [len(panel.texts) for panel in figure.axes] == ([10] if groups == "AB" else [5] * 12)
    check_layout(figure)


def test_no_text_is_cut_off_or_covered(figures, odd):
    for figure in [*figures.values(), *(f for own in odd for f in draw(StudyView(own)).values())]:
        check_layout(figure)


def test_figures_keep_names_as_text_and_say_that_data_are_synthetic(odd):
    folder = odd[0].report.parent
    for path in folder.glob("figures/*.svg"):
        assert b"<script" not in path.read_bytes()
        assert "Synthetic data" in texts(path.read_bytes())
        assert "<script>" in "".join(texts(path.read_bytes()))
    assert "_$\\x$\ufffd海" in saved_texts(folder, "estimates")


def test_57_sites_have_a_row_each_and_50_000_people_a_small_figure(classified, rng):
    site = classified.results.query("protocol == 'holdout:clinic 0'")
    sites = [site.assign(protocol=f"holdout:clinic {number}") for number in range(3, 57)]
    people = classified.tables["scores"].query(f"{HEADLINE} and protocol == 'nested'")
    people = people.sample(50_000, replace=True, random_state=0).assign(score=rng.random(50_000))
    tables = {"results": pd.concat([classified.results, *sites]), "scores": people}
    view = StudyView(replace(classified, tables=tables))
    with house_style():
        by_site, by_group = forests.holdout(view), scores.by_group(view)
    assert len(forest(by_site.axes[0], "matched_auc")) == 58
    assert by_site.get_figheight() < 9.7  # A journal's page.
    check_layout(by_site)
    assert len(svg(by_group)) < 200_000
    counts = [numbers(text.get_text().replace(",", ""))[1] for text in by_group.axes[1].texts]
    assert sum(counts) == pytest.approx(50_000, abs=2)


def test_each_pdf_embeds_truetype_and_holds_no_pixels(classified, odd):
    paths = [path for own in (classified, odd[0]) for path in own.report.parent.glob("*/*.pdf")]
    assert len(paths) == 9 + 7
    for content in (path.read_bytes() for path in paths):
        assert b"/FontFile2" in content
        assert b"/Type3" not in content
        assert b"/Subtype /Image" not in content


def test_a_study_gives_the_same_bytes_whatever_the_users_style(tested):
    with matplotlib.rc_context({"font.size": 20, "pdf.fonttype": 3, "text.usetex": True}):
        page, figures = build(tested)
    assert page.encode() == tested.report.read_bytes()
    assert len(figures) == 4
    for name, content in figures.items():
        assert content == (tested.report.parent / name).read_bytes()
        assert b"Date" not in content
