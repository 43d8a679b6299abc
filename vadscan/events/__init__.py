"""Event detectors. To add one, implement `base.EventDetector` and list it in `registry.DETECTORS`."""
