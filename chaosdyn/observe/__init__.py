"""What reads the stream of events: metrics, findings, the journal and reports."""
