"""Tariffs: what they say, what each meter pays under them, and how to design one."""
