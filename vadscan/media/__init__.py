"""Demuxing, decoding, sampling, remuxing and encoding of video files."""
