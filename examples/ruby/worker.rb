# frozen_string_literal: true

# A streaming worker that SIGTERM or Ctrl-C stops cleanly. Needs the pg gem: ruby worker.rb

require 'json'
require 'pg'

# The handler of the queue 'emails'.
module Mailer
  def self.send_email(payload)
    address = payload.fetch('to', nil) or raise ArgumentError, 'the job has no address'
    sleep 0.005
    $stdout.write("sent to #{address}\n")
  end
end

# One connection, which raises PG::Error once the server has been silent for too long.
class Session
  # A live server sends a heartbeat after 3 s of silence.
  SILENCE_SECONDS = 10

  def initialize(url)
    @connection = PG.connect(url, connect_timeout: SILENCE_SECONDS)
    @heard_at = now
  end

  def execute(sql, values = [])
    @connection.send_query_params(sql, values)
    raise PG::ConnectionBad, 'the server is silent' unless @connection.block(SILENCE_SECONDS)

    @connection.get_last_result
    @heard_at = now
  end

  # Waits up to `seconds` for a notification, and returns all the jobs that have arrived.
  def receive(seconds)
    jobs = []
    collect = proc { |channel, _, job| jobs << JSON.parse(job) unless channel == 'heartbeat' }
    while @connection.wait_for_notify(seconds, &collect)
      @heard_at = now
      seconds = 0.0
    end
    raise PG::ConnectionBad, 'the server is silent' if now - @heard_at > SILENCE_SECONDS

    jobs
  end

  def close = @connection.close

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

# Runs pushed jobs on a pool of threads. Only the main thread uses the connection.
class Worker
  CONCURRENCY = 8
  # More than can run, so that the next job is already here when one ends.
  PREFETCH = 32
  # One thread both reads pushes and sends acks, so an ack can wait this long.
  POLL_SECONDS = 0.02

  def initialize(url)
    @url = url
    @stopping = false
    @waiting = Thread::Queue.new
    @acks = Thread::Queue.new
    @failures = Thread::Queue.new
    @threads = Array.new(CONCURRENCY) { Thread.new { work } }
  end

  def run
    serve until @stopping
    @waiting.close
    @threads.each(&:join)
  end

  def stop = @stopping = true

  private

  def serve
    session = Session.new(@url)
    stream(session)
    finish(session)
  rescue PG::Error => e
    warn "connection failed: #{e.message}"
    # The server gives that connection's jobs to others.
    @waiting.clear
    sleep 1
  ensure
    session&.close
  end

  def stream(session)
    session.execute("SET jobwire.prefetch = #{PREFETCH}")
    session.execute('LISTEN heartbeat')
    session.execute('LISTEN "jobs:emails"')
    until @stopping
      session.receive(POLL_SECONDS).each { |job| @waiting.push(job) }
      settle(session)
    end
  end

  def finish(session)
    @waiting.clear
    @waiting.close
    session.execute('UNLISTEN *')
    settle(session) until @threads.all? { |thread| thread.join(POLL_SECONDS) }
    settle(session)
    # Hands back the jobs that never started, so that they do not count as lost.
    session.execute('SELECT release_all()')
  end

  def settle(session)
    receipts = Array.new(@acks.size) { @acks.pop }
    batch = PG::TextEncoder::Array.new.encode(receipts)
    session.execute('SELECT ack_all($1)', [batch]) unless receipts.empty?
    session.execute('SELECT fail($1, $2, $3)', @failures.pop) until @failures.empty?
  end

  def work
    # An exception that `perform` lets through must end the process, and not just this thread.
    Thread.current.abort_on_exception = true
    while (job = @waiting.pop)
      perform(job)
    end
  end

  def perform(job)
    Mailer.send_email(job['payload'])
    @acks.push(job['receipt'])
  rescue StandardError => e
    # The driver refuses text with a NUL.
    texts = [e.message, e.full_message(highlight: false)].map { |text| text.scrub.delete("\0") }
    @failures.push([job['receipt'], *texts])
  end
end

$stdout.sync = true
worker = Worker.new(ENV.fetch('JOBWIRE_URL', 'postgres://app@127.0.0.1:7432/jobs'))
%w[TERM INT].each { |signal| Signal.trap(signal) { worker.stop } }
worker.run
