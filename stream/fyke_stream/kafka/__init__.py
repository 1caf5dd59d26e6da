"""Everything that talks to Kafka. Only `driver` imports Faust."""
