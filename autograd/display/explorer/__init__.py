"""`tg.explore`: Python works out all that the page shows, Graphviz places it, and `explorer.js` only displays it."""
