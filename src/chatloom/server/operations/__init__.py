"""Running the server: processes, reloads, maintenance, logs, metrics and telemetry."""
