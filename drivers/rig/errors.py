"""How a rig fails. Every message says what a technician should look at."""


class RigError(RuntimeError):
    """The devices answered, but the images cannot be trusted."""


class DeviceError(RigError):
    """A device reported a fault, and may need loading again."""


class AdapterError(DeviceError):
    """A device adapter is missing, or was built for another Micro-Manager."""
