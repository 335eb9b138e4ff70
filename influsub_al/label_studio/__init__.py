"""Active learning for Label Studio: the backend behind `influsub serve`, `audit`, `export` and `detach`."""
