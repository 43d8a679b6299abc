"""The event detector for peaks of the frame scores, and for frames that verification flags."""
