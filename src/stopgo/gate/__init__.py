"""The one path: call, facts, decision, record. Every host goes through it, so no two can disagree."""
