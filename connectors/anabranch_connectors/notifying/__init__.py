"""One message to a person or a program: by a webhook, or by any service that Apprise knows."""
