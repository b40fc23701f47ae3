"""What every process of the service stands on: settings, logs, connections and the supervisor."""
