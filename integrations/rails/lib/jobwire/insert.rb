# frozen_string_literal: true

module Jobwire
  # Enqueues jobs in one statement, so that all of them arrive, in order, or none.
  # jobwire's `jobs` and an outbox have the same columns, and in both NULL means the default.
  class Insert
    TYPES = {
      type: 'text', queue: 'text', priority: 'integer', payload: 'jsonb', run_at: 'timestamptz',
      expires_at: 'timestamptz', unique_key: 'text', unique_while: 'text', strand: 'text'
    }.freeze

    def initialize
      @jobs = []
      @rows = []
    end

    # `timestamp` is when the job is due, in seconds since the epoch, or nil for now.
    def add(job, timestamp)
      @jobs.push(job)
      @rows.push(row(job, timestamp))
      self
    end

    # A job whose unique key is held is skipped, and is left without a provider_job_id.
    def into_jobwire
      sql = "#{statement('jobs')} ON CONFLICT DO NOTHING RETURNING id, payload->>'job_id' AS job_id"
      ids = POOL.query(sql, columns).to_h { |row| [row['job_id'], row['id'].to_i] }
      @jobs.each { |job| job.provider_job_id = ids[job.job_id] }
    end

    # Active Record lends the connection that this thread's transaction is on, if it has one.
    def into_outbox(table)
      ActiveRecord::Base.connection_pool.with_connection do |connection|
        connection.exec_query(statement(connection.quote_table_name(table)), 'Jobwire Enqueue', columns)
      end
    end

    private

    def row(job, timestamp)
      {
        type: job.class.name, queue: job.queue_name, priority: job.priority&.to_i,
        payload: JSON.generate(job.serialize), run_at: timestamp && time(timestamp),
        expires_at: expiry(job, timestamp), unique_key: job.jobwire_option(:unique_key),
        unique_while: job.jobwire_option(:unique_while), strand: job.jobwire_option(:strand)
      }
    end

    # Counts from when the job is due, so that a `wait` does not use it up.
    def expiry(job, timestamp)
      seconds = job.jobwire_option(:expires_in)
      time((timestamp || Time.now.to_f) + seconds.to_f) if seconds
    end

    def time(timestamp) = Time.at(timestamp).utc.strftime('%F %T.%6N+00')

    # With an array for each column, the number of parameters does not grow with that of the jobs.
    def statement(table)
      arrays = TYPES.values.map.with_index(1) { |type, number| "$#{number}::#{type}[]" }
      "INSERT INTO #{table} (#{TYPES.keys.join(', ')}) SELECT * FROM unnest(#{arrays.join(', ')})"
    end

    def columns
      encoder = PG::TextEncoder::Array.new
      TYPES.keys.map { |name| encoder.encode(@rows.map { |row| row[name]&.to_s }, Encoding::UTF_8) }
    end
  end
end
