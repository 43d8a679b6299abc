"""Access to the Hugging Face Hub client, with telemetry disabled and timeouts capped."""

from types import ModuleType

# Cap on hub timeouts, in seconds. Mirrors are configured with years, but a socket wait overflows beyond 24 days.
MAX_TIMEOUT_S = 86_400


def get_hub_client() -> ModuleType:
    """Import and configure huggingface_hub. The import is lazy, since a scan with cached models never needs it."""
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_S)
    return huggingface_hub
