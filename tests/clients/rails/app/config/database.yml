# Only the tests that set DATABASE_URL use a database.
development:
  adapter: postgresql
production:
  adapter: postgresql
