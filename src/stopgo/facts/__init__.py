"""The API for writing routes: `@action`, `@route`, the `World`, and helpers that refuse to guess."""
