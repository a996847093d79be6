# frozen_string_literal: true

module Jobwire
  # A job that this worker has taken, and the statements that settle it.
  #
  # Jobs are leased, not held. A lease outlasts a lost connection and a restart of the server, so
  # neither starts a second run of a job beside the first.
  class Delivery
    COLUMNS = 'id, receipt, queue, type, priority, attempts, max_attempts, payload, checkpoint'
    # Short, because the thread that waits also renews leases and notices signals.
    WAIT_SECONDS = 1
    # The server keeps no more of an error or a backtrace.
    TEXT_BYTES = 64 * 1024

    # No `queues` means all of them.
    def self.take(queues, limit, lease, logger)
      condition = queues.empty? ? '' : 'WHERE queue = ANY($3)'
      values = queues.empty? ? [] : [PG::TextEncoder::Array.new.encode(queues, Encoding::UTF_8)]
      sql = "SELECT #{COLUMNS} FROM jobs #{condition} LIMIT $1 FOR TAKE WAIT #{WAIT_SECONDS} LEASE $2"
      POOL.query(sql, [limit, "#{lease} seconds", *values]).map { |row| new(row, logger) }
    end

    def self.renew(deliveries)
      receipts = PG::TextEncoder::Array.new.encode(deliveries.map(&:receipt), Encoding::UTF_8)
      POOL.query('SELECT touch(receipt) FROM unnest($1::text[]) AS receipt', [receipts])
    end

    def initialize(row, logger)
      @row = row
      @logger = logger
    end

    def id = @row['id'].to_i
    def receipt = @row['receipt'].to_s
    def queue = @row['queue'].to_s
    def type = @row['type'].to_s
    def priority = @row['priority'].to_i
    def to_s = "job #{id} (#{type})"

    # A new copy on each call, as a job changes what it is given.
    def payload = JSON.parse(@row['payload'].to_s, max_nesting: false)

    def checkpoint
      saved = JSON.parse(@row['checkpoint'] || '{}', max_nesting: false)
      saved.is_a?(Hash) ? saved : {}
    end

    # Whether one more failure would make the job dead.
    def last_attempt? = @row['attempts'].to_i + 1 >= @row['max_attempts'].to_i

    def ack(result) = settle('ack($1, $2)', [json(result)])

    def release = POOL.query('SELECT release($1)', [receipt])

    # With no `delay`, jobwire's own backoff applies.
    def record_failure(error, checkpoint, delay)
      @logger.warn("#{self} failed, and will be retried: #{summary(error)}")
      settle('touch($1, $2), fail($1, $3, $4, now() + $5::interval)',
             [json(checkpoint), summary(error), backtrace(error), delay && interval(delay)])
    end

    def bury(error, checkpoint)
      @logger.error("#{self} is dead: #{summary(error)}")
      settle('touch($1, $2), bury($1, $3, $4)', [json(checkpoint), summary(error), backtrace(error)])
    end

    # Runs the job again later, and counts no failure.
    def postpone(checkpoint, delay) = settle('yield($1, $2, $3)', [json(checkpoint), interval(delay)])

    # A refusal, as for want of the operator role, must not cost the job its retry.
    def move(queue, priority)
      persist('UPDATE jobs SET queue = $3, priority = $4 WHERE id = $1 AND receipt = $2',
              [id, receipt, queue, priority])
    rescue PG::Error => e
      @logger.warn("#{self} keeps its queue and priority: #{e.message.strip}")
    end

    def summary(error) = storable("#{error.class}: #{storable(error.message)}")

    private

    def settle(calls, values)
      answers = persist("SELECT #{calls}", [receipt, *values]).flat_map(&:values)
      @logger.warn("#{self} was no longer this worker's to settle") if answers.include?('f')
    rescue PG::Error => e
      @logger.error("#{self} could not be settled, and will run again when its lease ends: #{e.message.strip}")
    end

    # Safe to repeat: if the first try did arrive, the receipt is stale and the second does nothing.
    def persist(sql, values)
      POOL.query(sql, values)
    rescue PG::Error => e
      raise unless Connection.transient?(e)

      @logger.warn("#{self} is waiting to be settled: #{e.message.strip}")
      sleep(WAIT_SECONDS)
      retry
    end

    def json(value) = value && JSON.generate(value, max_nesting: false)

    def interval(seconds) = format('%.6f seconds', seconds)

    def backtrace(error) = storable(error.full_message(highlight: false))

    # An error can quote any bytes, but text in SQL is UTF-8 without a NUL.
    def storable(text)
      text.b.byteslice(0, TEXT_BYTES).to_s.force_encoding(Encoding::UTF_8).scrub.delete("\0")
    end
  end
end
