"""`chatloom evaluate`: recorded conversations, replayed under other settings and compared."""
