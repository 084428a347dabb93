"""The database itself: connections, commits, notifications, backups and copies."""
