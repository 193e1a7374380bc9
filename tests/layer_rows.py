"""The op table's rows for the layers and losses."""
