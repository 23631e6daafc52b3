"""The commands: parse, call, present. Each imports what it needs when it runs, so that start-up is quick."""
