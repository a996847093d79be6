# frozen_string_literal: true

module ActiveJob
  module QueueAdapters
    # `config.active_job.queue_adapter = :jobwire`
    #
    # A failed enqueue raises the driver's error. Rails would turn an ActiveJob::EnqueueError into
    # a return value of false, which few callers look at.
    class JobwireAdapter
      class << self
        # Set by a worker as it starts to drain. Each job class can have an adapter of its own.
        attr_accessor :stopping
      end

      def enqueue(job) = enqueue_at(job, nil)

      def enqueue_at(job, timestamp)
        # A running job that enqueues itself is a retry, which stays on its row.
        return if job.jobwire_execution&.capture_retry(job, timestamp)

        write(Jobwire::Insert.new.add(job, timestamp))
      end

      # For `perform_all_later`, from Rails 7.1 on.
      def enqueue_all(jobs)
        insert = Jobwire::Insert.new
        jobs.each { |job| insert.add(job, job.scheduled_at&.to_f) }
        write(insert)
        jobs.each { |job| job.successfully_enqueued = true if job.respond_to?(:successfully_enqueued=) }
        jobs.size
      end

      # Rails 7.2 asks. Only the outbox is part of the application's transaction.
      def enqueue_after_transaction_commit? = Jobwire::CONFIG.outbox_table.nil?

      # Rails 8.1 asks at each checkpoint of a continuation, and 8.2 passes the job.
      def stopping?(_job = nil) = JobwireAdapter.stopping == true

      private

      def write(insert)
        table = Jobwire::CONFIG.outbox_table
        table ? insert.into_outbox(table) : insert.into_jobwire
      end
    end
  end
end
