"""What the stream, serving and offline parts share."""
