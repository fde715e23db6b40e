"""MRI texture features of hippocampal patches."""
