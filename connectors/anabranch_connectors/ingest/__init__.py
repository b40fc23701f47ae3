"""The one way in: whatever their source and format, a stream's records become batches here."""
