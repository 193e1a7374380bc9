"""The op table's rows for products and linear algebra."""
