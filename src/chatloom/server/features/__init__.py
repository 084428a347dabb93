"""What the server does around a run: moderation, annotation replies, suggestions, speech and quotas."""
