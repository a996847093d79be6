# frozen_string_literal: true

require 'minitest/autorun'
require 'pg'

# Logging in by password over verified TLS.
class SecureTest < Minitest::Test
  def enqueue(**options)
    PG.connect(ENV.fetch('JOBWIRE_URL'), **options) do |db|
      assert_predicate db, :ssl_in_use?
      db.exec("INSERT INTO jobs (type) VALUES ('email') RETURNING status, current_user").values
    end
  end

  def test_logs_in
    assert_equal [%w[ready jobwire]], enqueue
  end

  def test_logs_in_with_channel_binding
    assert_equal [%w[ready jobwire]], enqueue(channel_binding: 'require')
  end

  def test_is_refused_with_a_wrong_password
    error = assert_raises(PG::ConnectionBad) { enqueue(password: 'wrong') }
    assert_match 'password authentication failed', error.message
  end
end
