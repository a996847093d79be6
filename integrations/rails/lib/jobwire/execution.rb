# frozen_string_literal: true

module Jobwire
  # Runs one delivery as an Active Job, and settles it by how that ended:
  #
  #   it asked for a retry           it runs again on the same row; see Retry
  #   it raised                      dead, as only Active Job grants retries
  #   it returned, or was discarded  completed
  #   its class is unknown           it fails with jobwire's backoff, without having run
  class Execution
    # A revived job starts these afresh, as its row does with `attempts`.
    COUNTS = %w[executions exception_executions].freeze

    def initialize(delivery)
      @delivery = delivery
      @job = nil
      @retry = nil
      @unknown_class = false
    end

    def run
      # This is what ActiveJob::Base.execute does, with the class checked. Rails hooks its executor
      # and reloader in here, and the class must be looked up within them.
      outcome = ActiveJob::Callbacks.run_callbacks(:execute) { perform }
    rescue Exception => e # rubocop:disable Lint/RescueException -- such as NotImplementedError, or `exit`
      settle_raised(e)
    else
      # `perform_now` returns the exception that a handler has dealt with.
      settle_returned(outcome.is_a?(Exception) ? outcome : nil)
    end

    # False for a copy of the job, and once the run is over: to enqueue those makes a new job.
    def capture_retry(job, timestamp)
      return false unless job.equal?(@job)

      @retry = Retry.new(@delivery, job, timestamp)
      true
    end

    private

    def perform
      job = job_class.new
      job.deserialize(job_data)
      job.jobwire_execution = self
      @job = job
      job.perform_now
    ensure
      @job = nil
    end

    # Any producer can write `type`, so it must not get to instantiate whatever class it names.
    def job_class
      named = @delivery.type.safe_constantize
      return named if named.is_a?(Class) && named < ActiveJob::Base

      @unknown_class = named.nil?
      raise NameError, "#{@delivery.type} is not an Active Job class of this application"
    end

    # The defaults let a cron, or any INSERT, enqueue with no more than a type and its arguments.
    def job_data
      payload = @delivery.payload
      raise ArgumentError, 'the payload must be an object, such as {"arguments": [7]}' unless payload.is_a?(Hash)

      defaults = { 'job_id' => @delivery.id.to_s, 'arguments' => [], 'executions' => 0, 'exception_executions' => {} }
      columns = { 'provider_job_id' => @delivery.id, 'queue_name' => @delivery.queue, 'priority' => @delivery.priority }
      defaults.merge(payload, @delivery.checkpoint, columns)
    end

    def settle_returned(rescued)
      requested = @retry
      return requested.settle(rescued) if requested

      @delivery.ack(rescued && { 'discarded' => @delivery.summary(rescued) })
    end

    def settle_raised(error)
      requested = @retry
      return requested.settle(error) if requested
      # During a deployment, a newer worker may know the class.
      return @delivery.record_failure(error, nil, nil) if @unknown_class

      saved = @delivery.checkpoint
      @delivery.bury(error, saved.empty? ? nil : saved.except(*COUNTS))
    end
  end
end
