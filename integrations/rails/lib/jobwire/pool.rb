# frozen_string_literal: true

module Jobwire
  # Lends each statement a connection of this process. It opens them as needed, so it has at most
  # as many as there have been statements at one moment.
  class Pool
    def initialize(config)
      @config = config
      @mutex = Thread::Mutex.new
      @pid = Process.pid
      @open = []
      @idle = []
    end

    # Never sends a statement twice: if the reply is lost, only the caller knows whether that is safe.
    def query(sql, values)
      connection = check_out
      connection.query(sql, values)
    rescue PG::ConnectionBad
      # The others lead to the same place, and each could take as long to prove dead.
      @mutex.synchronize { @idle.shift(@idle.size) }.each { |idle| discard(idle) }
      raise
    ensure
      check_in(connection) if connection
    end

    # After a fork, gives up the parent's connections, also those that its other threads were using.
    def leave_to_parent
      @mutex.synchronize do
        next if @pid == Process.pid

        @open.each(&:close_quietly)
        @open.clear
        @idle.clear
        @pid = Process.pid
      end
    end

    private

    def check_out
      # Rails does not report every fork: `Process.daemon` is one that it misses.
      leave_to_parent
      while (idle = @mutex.synchronize { @idle.pop })
        return idle if idle.usable?

        discard(idle)
      end
      connection = Connection.new(@config.url)
      @mutex.synchronize { @open.push(connection) }
      connection
    end

    def check_in(connection)
      connection.usable? ? @mutex.synchronize { @idle.push(connection) } : discard(connection)
    end

    def discard(connection)
      @mutex.synchronize { @open.delete(connection) }
      connection.close
    end
  end
end
