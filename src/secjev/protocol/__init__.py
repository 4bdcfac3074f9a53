"""The System One protocol: requests, answers, limits and errors."""
