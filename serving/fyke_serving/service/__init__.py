"""What the HTTP and gRPC servers share: one worker's reads, writes, keys and metrics."""
