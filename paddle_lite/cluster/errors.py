"""What can go wrong between processes."""

from paddle_lite.errors import PaddleLiteError

LOST_PEER_STATUS = 75  # EX_TEMPFAIL: the same command may well succeed if it is run again


class ClusterError(PaddleLiteError):
    """Another process failed, or refused this one."""


class LostPeer(ClusterError):
    """Another process died, went silent or never came."""

    @classmethod
    def named(cls, peer: str, peer_timeout: int) -> "LostPeer":
        return cls(f"lost {peer}: it ended, or did not answer within --peer_timeout={peer_timeout}")


class BadMessage(ClusterError):
    """A message was refused, and changed nothing."""
