"""Parameter servers. The modules here are the transport, which servers and trainers share."""
