# frozen_string_literal: true

module Jobwire
  # Gives every job the options that Active Job has no word for, by class or for one enqueue:
  #
  #   jobwire_options strand: ->(account) { "account:#{account.id}" }
  #   SyncJob.set(expires_in: 5.minutes).perform_later(account)
  module JobOptions
    NAMES = %i[unique_key unique_while strand expires_in].freeze

    # What a job's class can declare.
    module ClassMethods
      # A value can be a proc, which runs in the job and gets its arguments. Subclasses inherit them.
      def jobwire_options(**options)
        options.assert_valid_keys(NAMES)
        merged = jobwire_defaults.merge(options).freeze
        define_singleton_method(:jobwire_defaults) { merged }
      end

      def jobwire_defaults = {}
    end

    # Set by the worker that runs the job.
    attr_accessor :jobwire_execution

    def enqueue(options = {})
      override_jobwire_options(options)
      super
    end

    # From Rails 7 on, this is how the jobs for `perform_all_later` get their options.
    def set(options = {})
      override_jobwire_options(options)
      super
    end

    def jobwire_option(name)
      value = self.class.jobwire_defaults.merge(@jobwire_overrides || {})[name]
      return value unless value.is_a?(Proc)

      deserialize_arguments_if_needed
      value.parameters.empty? ? instance_exec(&value) : instance_exec(*arguments, &value)
    end

    private

    def override_jobwire_options(options)
      @jobwire_overrides = (@jobwire_overrides || {}).merge(options.slice(*NAMES))
    end
  end
end
