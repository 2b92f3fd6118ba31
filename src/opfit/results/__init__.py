"""What the pipeline produces: sites, changes and findings."""
