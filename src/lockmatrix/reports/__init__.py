"""Render results as text, Markdown, JSON, HTML or XML. Nothing here prints."""
