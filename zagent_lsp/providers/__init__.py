"""Models over HTTP: three wire formats, one tolerant reader for each, and quirks learnt from rejections."""
