# frozen_string_literal: true

module Jobwire
  # A running job's request to run again, from `retry_on`, `retry_job` or a continuation.
  #
  # Active Job means it as a new enqueue. A new row would be refused for the unique key that the old
  # one holds, and would go to the back of its strand. So the job stays on its row, and what the run
  # changed, such as its count of each exception, goes in the row's `checkpoint`.
  class Retry
    # Columns say these, or the enqueue has fixed them.
    UNSAVED = %w[job_class provider_job_id queue_name priority scheduled_at locale].freeze

    # Copies what it needs at once, as `retry_job` may put the job's settings back when it returns.
    def initialize(delivery, job, timestamp)
      @delivery = delivery
      @queue = job.queue_name.to_s
      @priority = job.priority.to_i
      @timestamp = timestamp
      payload = delivery.payload
      @checkpoint = job.serialize.reject { |key, value| UNSAVED.include?(key) || payload[key] == value }
    end

    # `error` is the exception that led to the retry, if one did.
    def settle(error)
      @delivery.move(@queue, @priority) if @queue != @delivery.queue || @priority != @delivery.priority
      # Active Job alone decides when to give up, so `max_attempts` must not end a longer `retry_on`.
      if error && !@delivery.last_attempt?
        @delivery.record_failure(error, @checkpoint, delay)
      else
        @delivery.postpone(@checkpoint, delay)
      end
    end

    private

    # A length of time, so that it holds even if this host's clock and the server's differ.
    def delay = [@timestamp.to_f - Time.now.to_f, 0.0].max
  end
end
