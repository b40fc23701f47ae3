"""NNG-Stream subspace clustering. `engine.SubspaceStream` takes each group through the folders here."""
