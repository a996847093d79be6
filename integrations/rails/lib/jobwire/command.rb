# frozen_string_literal: true

require 'optparse'

module Jobwire
  # `jobwire-rails`: boots the application in the current directory, and works on its jobs.
  class Command
    ENVIRONMENT = 'config/environment.rb'
    # A lease has to outlast the wait of a take, during which nothing renews it.
    MIN_LEASE_SECONDS = 3

    def initialize
      @queues = []
      # The size of Active Record's pool in a new application.
      @concurrency = Integer(ENV.fetch('RAILS_MAX_THREADS', '5'))
      @lease = 60
    end

    # Returns whether all went well.
    def run(arguments)
      parse(arguments)
      boot
      worker = Worker.new(@queues, @concurrency, @lease, Logger.new($stderr))
      %w[TERM INT].each { |signal| Signal.trap(signal) { worker.stop } }
      worker.run
    end

    private

    def parse(arguments)
      extra = parser.parse(arguments)
      refuse("unexpected argument: #{extra.first}") unless extra.empty?
      refuse('--concurrency must be at least 1') if @concurrency < 1
      refuse("--lease must be at least #{MIN_LEASE_SECONDS}") if @lease < MIN_LEASE_SECONDS
    rescue OptionParser::ParseError => e
      refuse(e.message)
    end

    def parser
      parser = OptionParser.new('Usage: jobwire-rails [options]')
      parser.on('--queue NAME', 'A queue to work on. Repeat it for more (default: all)') { |name| @queues.push(name) }
      parser.on('--concurrency N', Integer, 'Jobs at once (default: RAILS_MAX_THREADS, or 5)') { |n| @concurrency = n }
      parser.on('--lease SECONDS', Integer, "How long a dead worker's jobs wait (default: 60)") { |n| @lease = n }
      parser
    end

    # The application comes first, so that its Gemfile chooses the versions of Rails and pg.
    def boot
      refuse("there is no #{ENVIRONMENT} here: run it in a Rails application's root") unless File.exist?(ENVIRONMENT)
      require File.expand_path(ENVIRONMENT)
      require 'logger'
      require 'jobwire/rails'
      # Loading this hooks Rails' executor around jobs, and it is lazy outside production.
      ActiveJob::Base.queue_adapter
    end

    def refuse(reason) = abort("jobwire-rails: #{reason}")
  end
end
