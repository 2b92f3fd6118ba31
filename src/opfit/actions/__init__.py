"""One function for each verb. They return data, and never print or exit."""
