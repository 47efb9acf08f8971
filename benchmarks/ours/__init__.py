"""The adapters that run catmc itself."""
