"""Retrospective analysis of one camera: change search in a region of interest, and video synopsis."""
