# frozen_string_literal: true

require 'connection_pool'
require 'json'
require 'minitest/autorun'
require 'pg'

# Gives each test a connection, and a queue named after the test.
class PgCase < Minitest::Test
  def setup
    @db = PG.connect(ENV.fetch('JOBWIRE_URL'))
  end

  def teardown
    @db.close
  end

  def column(sql, *values) = @db.exec_params(sql, values).column_values(0)

  def statuses = column('SELECT status FROM jobs WHERE queue = $1 ORDER BY id', name)

  def enqueue(count)
    @db.exec_params(<<~SQL, [name, count])
      INSERT INTO jobs (queue, type, priority) SELECT $1, 'email', n FROM generate_series(1, $2::int) n
    SQL
  end
end

# Parameters, type maps, COPY and the modes of reading results.
class StatementsTest < PgCase
  RUN_AT = Time.utc(2020, 2, 3, 4, 5, 6, 789_012)

  def test_type_maps_are_built_from_the_catalog
    @db.type_map_for_queries = PG::BasicTypeMapForQueries.new(@db)
    @db.type_map_for_results = PG::BasicTypeMapForResults.new(@db)
    job = [name, "it's é", { 'to' => ['a', nil] }, -3, RUN_AT, 1.5, nil]
    columns = 'queue, type, payload, priority, run_at, backoff_exponent, strand'
    ids = column("INSERT INTO jobs (#{columns}) VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id", *job)

    stored = @db.exec_params("SELECT #{columns}, ARRAY[id] FROM jobs WHERE id = ANY($1)", [ids])
    assert_equal [[*job, ids]], stored.values
    assert_kind_of Integer, ids.first
  end

  def test_results_can_be_binary
    @db.type_map_for_results = PG::BasicTypeMapForResults.new(@db)
    sql = "INSERT INTO jobs (queue, type, run_at) VALUES ($1, 'é', $2) RETURNING type, max_attempts, run_at"
    assert_equal [['é', 25, RUN_AT]], @db.exec_params(sql, [name, '2020-02-03 04:05:06.789012Z'], 1).values
  end

  def test_prepared_statements_are_described_and_reused
    @db.prepare('enqueue', 'INSERT INTO jobs (queue, type, priority) VALUES ($1, $2, $3)')
    description = @db.describe_prepared('enqueue')
    types = Array.new(description.nparams) { |n| column('SELECT format_type($1, NULL)', description.paramtype(n)) }
    assert_equal %w[text text integer], types.flatten
    2.times { |n| assert_equal 1, @db.exec_prepared('enqueue', [name, 'email', n]).cmd_tuples }
    assert_equal %w[ready ready], statuses
  end

  def test_copy_runs_in_and_out
    rows = Array.new(500) { |n| [name, "tab\tand\\", %({"n": #{n}})] }
    @db.copy_data('COPY jobs (queue, type, payload) FROM STDIN', PG::TextEncoder::CopyRow.new) do
      rows.each { |row| @db.put_copy_data(row) }
    end
    select = "SELECT queue, type, payload FROM jobs WHERE queue = '#{name}' ORDER BY id"
    @db.copy_data("COPY (#{select}) TO STDOUT", PG::TextDecoder::CopyRow.new) do
      assert_equal [*rows, nil], Array.new(rows.size + 1) { @db.get_copy_data }
    end
  end

  def test_an_abandoned_copy_enqueues_nothing
    assert_raises(IOError) do
      @db.copy_data('COPY jobs (queue, type) FROM STDIN') do
        @db.put_copy_data("#{name}\temail\n")
        raise IOError
      end
    end
    assert_empty statuses
  end

  def test_rows_stream_one_at_a_time
    enqueue(3)
    @db.send_query_params('SELECT priority FROM jobs WHERE queue = $1 ORDER BY id', [name])
    @db.set_single_row_mode
    assert_equal [['1'], ['2'], ['3']], @db.get_result.stream_each_row.to_a
  end
end

# Taking, streaming, settling, transactions, errors and pools.
class SessionsTest < PgCase
  def test_takes_and_settles
    enqueue(4)
    acked, failed, *rest = column('SELECT receipt FROM jobs WHERE queue = $1 LIMIT $2 FOR TAKE WAIT $3', name, 9, 5)
    assert_equal ['t'], column('SELECT ack($1, $2)', acked, '{"ok": true}')
    assert_equal ['t'], column('SELECT fail($1, $2)', failed, 'boom')
    assert_equal ['2'], column('SELECT ack_all($1)', PG::TextEncoder::Array.new.encode(rest))
    assert_equal %w[completed retrying completed completed], statuses
  end

  def test_jobs_stream
    enqueue(3)
    @db.exec("LISTEN #{@db.quote_ident("jobs:#{name}")}")
    (1..3).each do |priority|
      job = nil
      assert_equal "jobs:#{name}", @db.wait_for_notify(30) { |_, _, payload| job = JSON.parse(payload) }
      assert_equal priority, job['priority']
      @db.exec("NOTIFY ack, #{@db.escape_literal(job['receipt'])}")
    end
    assert_equal %w[completed completed completed], statuses
  end

  def test_transactions_commit_and_roll_back
    assert_raises(IOError) { @db.transaction { enqueue(5) && raise(IOError) } }
    @db.transaction { enqueue(1) }
    assert_equal %w[ready], statuses
  end

  def test_errors_leave_the_connection_usable
    @db.exec('BEGIN')
    error = assert_raises(PG::NotNullViolation) { column('INSERT INTO jobs (queue) VALUES ($1)', name) }
    assert_equal 'type', error.result.error_field(PG::PG_DIAG_COLUMN_NAME)
    assert_equal PG::PQTRANS_INERROR, @db.transaction_status
    @db.exec('ROLLBACK')
    enqueue(1)
    assert_equal %w[ready], statuses
  end

  def test_discard_all_resets_a_pooled_connection
    enqueue(1)
    pool = ConnectionPool.new(size: 1) { PG.connect(ENV.fetch('JOBWIRE_URL')) }
    pool.with { |db| db.exec("SET jobwire.prefetch = 7; SELECT id FROM jobs WHERE queue = '#{name}' FOR TAKE HOLD") }
    assert_equal %w[in_flight], statuses
    pool.with { |db| db.exec('DISCARD ALL') }
    assert_equal('1', pool.with { |db| db.exec('SHOW jobwire.prefetch').getvalue(0, 0) })
    assert_equal %w[ready], statuses
  end
end
