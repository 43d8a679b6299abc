"""Lists of what is normal and abnormal, and where they come from."""
