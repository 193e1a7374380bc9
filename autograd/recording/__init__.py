"""What attaches to the core: views and writes, masks, hooks, devices, batches and anomalies."""
