# frozen_string_literal: true

module Jobwire
  # The main thread of a worker. It takes as many jobs as it can start at once, and renews the
  # leases of those that run.
  class Worker
    # How long it may take to notice a signal while it is full, or draining.
    TICK_SECONDS = 0.25
    RECONNECT_SECONDS = 1
    # With 4, a lease of 60 s is renewed every 15 s, and so outlasts an outage of about 45 s.
    RENEWALS_PER_LEASE = 4

    def initialize(queues, concurrency, lease, logger)
      @queues = queues
      @concurrency = concurrency
      @lease = lease
      @logger = logger
      @running = RunningJobs.new
      @renewed_at = now
      @stops = 0
      @refused = false
    end

    # Returns false if it had to end because the server refused it.
    def run
      @logger.info("working on #{@queues.empty? ? 'all queues' : @queues.join(', ')}, #{@concurrency} at a time")
      ride_out_errors { take } while @stops.zero? && !@refused
      drain
      @running.kill.each { |delivery| hand_back(delivery) }
      !@refused
    end

    # The first call drains, and the second ends the running jobs. It takes no lock, so that a
    # signal handler can call it.
    def stop
      @stops += 1
      ActiveJob::QueueAdapters::JobwireAdapter.stopping = true
    end

    private

    def take
      renew_leases
      room = @running.wait_for_room(@concurrency, TICK_SECONDS)
      return unless room.positive? && @stops.zero?

      Delivery.take(@queues, room, @lease, @logger).each do |delivery|
        # A signal may have come during the wait.
        @stops.zero? ? @running.start(delivery) : hand_back(delivery)
      end
    end

    def drain
      @logger.info("draining, with #{@running.deliveries.size} running; signal again to cut them short")
      ride_out_errors { renew_leases } until @stops > 1 || @running.wait_for_room(1, TICK_SECONDS).positive?
    end

    def renew_leases
      started_at = now
      return if started_at - @renewed_at < @lease.fdiv(RENEWALS_PER_LEASE)

      deliveries = @running.deliveries
      Delivery.renew(deliveries) unless deliveries.empty?
      @renewed_at = started_at
    end

    # Tries only once, so that a server which is down cannot keep the worker from exiting.
    def hand_back(delivery)
      delivery.release
    rescue PG::Error => e
      @logger.warn("#{delivery} will run again when its lease ends: #{e.message.strip}")
    end

    def ride_out_errors
      yield
    rescue PG::Error => e
      @refused = true unless Connection.transient?(e)
      @logger.error("#{@refused ? 'jobwire refused this worker' : 'reconnecting'}: #{e.message.strip}")
      sleep(RECONNECT_SECONDS)
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end
end
