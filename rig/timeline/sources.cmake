set(timeline_sources)
