"""What keeps a site running: backups, the doctor, metrics, logs and long jobs."""
