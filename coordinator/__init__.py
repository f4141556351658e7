"""What should happen next: dispatch, sweeps and the Celery app."""
