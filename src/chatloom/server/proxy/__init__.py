"""The HTTP side of `chatloom proxy`: `/v1` goes to the upstream, and the rest is for the operator."""
